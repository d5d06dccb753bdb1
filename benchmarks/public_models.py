"""Public mixed models of 1,000 rows or more. Each formula reads the same in R and here."""

from typing import NamedTuple


class PublicModel(NamedTuple):
    """`source` is an R package and its data set."""

    source: str
    formula: str
    family: str = "gaussian"


_GAUSSIAN = {
    "mlmRev::bdf": "langPOST ~ langPRET + IQ.verb + ses + sex + (IQ.verb | schoolNR)",
    "mlmRev::Exam": "normexam ~ standLRT * sex + schgend + (standLRT | school)",
    "mlmRev::Gcsemv": "written ~ course + gender + (course | school)",
    "mlmRev::Hsb82": "mAch ~ meanses * cses + sector * cses + (cses | school)",
    "mlmRev::ScotsSec": "attain ~ verbal * sex + social + (1 | primary) + (1 | second)",
    "mlmRev::egsingle": "math ~ year * size + female + (year | childid) + (year | schoolid)",
    "nlme::Milk": "protein ~ Diet + Time + (Time | Cow)",
    "plm::Wages": "lwage ~ exp + wks + ed + union + (1 | ed:sex)",
    "plm::Males": "wage ~ exper + school + union + married + (exper | nr)",
    "plm::LaborSupply": "lnhr ~ lnwg + kids + age + (1 | id) + (1 | year)",
    "plm::Cigar": "log(sales) ~ log(price) + log(ndi) + (1 | state) + (1 | year)",
    "wooldridge::airfare": "lfare ~ concen + ldist + factor(year) + (1 | id)",
    "sampleSelection::nlswork": "ln_wage ~ grade + age + ttl_exp + tenure + (1 | idcode)",
    "robustbase::NOxEmissions": "LNOx ~ LNOxEm + sqrtWS + (LNOxEm | julday)",
    "MASS::nlschools": "lang ~ IQ + SES + COMB + (1 | class)",
}
_BERNOULLI = {
    "mlmRev::Contraception": '(use == "Y") ~ age + I(age^2) + urban + livch + (urban | district)',
    "mlmRev::guImmun": '(immun == "Y") ~ kid2p + mom25p + momEd + rural + (1 | comm / mom)',
    "mlmRev::guPrenat": '(prenat == "Modern") ~ indig + momEd + ssDist + (1 | cluster / mom)',
    "geepack::muscatine": "numobese ~ gender + I(age - 12) + I((age - 12)^2) + (1 | id)",
    "geepack::ohio": "resp ~ age * smoke + (1 | id)",
    "carData::KosteckiDillon": '(headache == "yes") ~ medication + I(time / 30) + (1 | id)',
    "carData::Arrests": '(released == "Yes") ~ colour + employed + citizen + checks + (1 | year)',
    "wooldridge::wagepan": "union ~ educ + black + married + exper + (1 | nr)",
    "AER::ResumeNames": '(call == "yes") ~ ethnicity + quality + experience + (1 | name)',
    "COUNT::medpar": "died ~ hmo + white + age80 + factor(type) + (1 | provnum)",
}
MODELS = [
    *(PublicModel(*own) for own in _GAUSSIAN.items()),
    *(PublicModel(*own, "bernoulli") for own in _BERNOULLI.items()),
    PublicModel(
        "MASS::OME", "cbind(Correct, Trials - Correct) ~ Loud + Noise + OME + (1 | ID)", "binomial"
    ),
    PublicModel("COUNT::azpro", "los ~ procedure + sex + admit + (1 | hospital)", "poisson"),
    PublicModel("AER::NMES1988", "visits ~ health + chronic + school + (1 | region)", "poisson"),
    PublicModel("Ecdat::PatentsHGH", "logr ~ factor(year) + logk + (1 | obsno)"),
    PublicModel(
        "wooldridge::countymurders",
        "murders ~ percblack + offset(lpopul) + (1 | countyid) + (1 | year)",
        "poisson",
    ),
    PublicModel(
        "COUNT::medpar", "los ~ hmo + white + factor(type) + (1 | provnum)", "negative_binomial"
    ),
    PublicModel(
        "COUNT::rwm5yr", "hospvis ~ female + outwork + I(age / 10) + (1 | id)", "negative_binomial"
    ),
    PublicModel(
        "COUNT::rwm5yr",
        "docvis ~ female + outwork + I(age / 10) + (1 | id)",
        "zero_inflated_poisson",
    ),
    PublicModel(
        "sampleSelection::RandHIE",
        "mdvis ~ logc + disea + female + (1 | site)",
        "zero_inflated_negative_binomial",
    ),
    PublicModel(
        "plm::RiceFarms", "goutput ~ log(size) + log(seed) + log(totlabor) + (1 | id)", "gamma"
    ),
    PublicModel("plm::EmplUK", "emp ~ log(wage) + log(capital) + (1 | firm)", "gamma"),
    PublicModel(
        "wooldridge::airfare", "I(0.99 * concen) ~ ldist + factor(year) + (1 | id)", "beta"
    ),
    PublicModel("plm::Snmesp", "n ~ w + k + (1 | firm)", "student_t"),
    PublicModel("ordinal::soup", "SURENESS ~ PROD + DAY + (1 | RESP) + (1 | RESP:PROD)", "ordinal"),
    PublicModel(
        "mlmRev::Socatt", "numpos ~ factor(year) + religion + (1 | district / respond)", "ordinal"
    ),
    PublicModel("carData::GSSvocab", "vocab ~ gender + educ + ageGroup + (1 | year)", "ordinal"),
]
